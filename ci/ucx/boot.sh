# Boots a Linux guest that has the software RoCE driver, which most hosts lack.

# fetch_kernel DIR: unpacks Debian's kernel and the modules that init loads, once.
fetch_kernel() (
  [[ ! -d $1 ]] || exit 0
  mkdir "$work/kernel"
  cd "$work"
  apt_update
  apt-get download -qq "$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" { print $2 }')"
  dpkg-deb --fsys-tarfile linux-image-*.deb | tar -x -C kernel --wildcards './boot/vmlinuz-*' \
    '*/drivers/virtio/*' '*/9p/*' '*/fs/netfs/*' '*/fs/fscache/*' '*/crc32_generic.ko*' '*/net/dummy.ko*' \
    '*/infiniband/core/*' '*/rdma_rxe.ko*' '*udp_tunnel.ko*'
  mv kernel "$1"
)

# boot SCRIPT: runs a bash script in the guest, which sees the host's files read-only and has no network.
boot() {
  local kernel=$cache/kernel-rxe root=$work/initramfs
  apt_install qemu-system-x86 busybox-static cpio ibverbs-providers
  fetch_kernel "$kernel"
  mkdir "$root"
  cp -r "$kernel/lib" /bin/busybox ci/ucx/init "$root"
  (cd "$root" && find . | cpio -o -H newc --quiet) >"$work/initrd"
  timeout --foreground 400 qemu-system-x86_64 -accel tcg,thread=multi -cpu max -smp 2 -m 3G -nic none \
    -display none -serial stdio -no-reboot -kernel "$kernel"/boot/vmlinuz-* -initrd "$work/initrd" \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    -append "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests script=$1" </dev/null | tee "$work/console"
  grep -q '^the guest ended with status 0' "$work/console"
}
