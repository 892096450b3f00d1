#!/bin/bash
# Checks that the committed assembly is what the generator writes, and runs the
# AVX-512 kernels: on this CPU if it has them, or else on one that Bochs emulates.
# This stage only computes.
set -euo pipefail
source ci/lib.sh

package=internal/rank/reduce
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cp -r go.mod go.sum --parents $package "$work"
rm "$work"/$package/kernels_amd64.{go,s}
go -C "$work" generate ./$package
diff -ru $package "$work/$package" || {
  echo "the kernels are stale: run go generate ./$package" >&2
  exit 1
}
go -C $package/gen vet .

# The tests run only what the CPU has, so a pass counts only with this line.
selected=TestEveryInstructionSetGivesThePortableBits/AVX-512
ran="=== RUN   $selected/Sum/float64"
mkdir "$work/iso"
CGO_ENABLED=0 GOARCH=amd64 go test -c -o "$work/init" ./$package

if grep -qw avx512bw /proc/cpuinfo; then
  "$work/init" -test.v -test.run=$selected >"$work/output" || { cat "$work/output"; exit 1; }
  grep -qF "$ran" "$work/output"
  echo "the AVX-512 kernels pass on this CPU"
  exit
fi

apt_install bochs bochs-term bochsbios vgabios isolinux syslinux-common xorriso cpio
kernel=$cache/vmlinuz-cloud-amd64
cd "$work"
if [[ ! -f $kernel ]]; then
  apt_update
  apt-get download -qq "$(apt-cache depends linux-image-cloud-amd64 | awk '$1 == "Depends:" { print $2 }')"
  dpkg-deb --fsys-tarfile linux-image-*.deb | tar -xO --wildcards './boot/vmlinuz-*' >vmlinuz
  install -D -m 644 vmlinuz "$kernel"
fi

# The test binary is the guest's init. When it exits, Linux prints its status and
# reboots by a triple fault, which ends Bochs. Linux rejects the sizes that Bochs
# gives for compacted XSAVE, and would then turn AVX off, so that form is hidden.
cp "$kernel" iso/vmlinuz
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 iso
echo init | cpio -o -H newc --quiet >iso/initrd
cat >iso/isolinux.cfg <<END
default vmlinuz initrd=initrd console=ttyS0,115200 quiet clearcpuid=xsaves,xsavec mitigations=off cryptomgr.notests panic=-1 reboot=t -- -test.v -test.failfast -test.run=$selected
END
xorrisofs -quiet -o boot.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table iso
cat >bochsrc <<END
display_library: term
megs: 256
cpu: model=corei7_skylake_x, ips=50000000, reset_on_triple_fault=0
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=output
sound: driver=dummy
speaker: enabled=0
panic: action=fatal
END
echo continue >debugger
TERM=dumb timeout -s KILL 900 bochs -q -f bochsrc -rc debugger </dev/null >bochs.log 2>&1 || true

if ! grep -qF "$ran" output || ! grep -q 'kill init! exitcode=0x00000000' output; then
  tail -n 100 bochs.log output
  echo "the AVX-512 kernels failed, or did not run, under Bochs" >&2
  exit 1
fi
echo "the AVX-512 kernels pass under Bochs ($(grep -cF "=== RUN   $selected/" output) ops and types)"
