#!/bin/bash
# Runs jobs on two hosts with a real sshd each: ours, MPICH's under rankrun, and ours under Hydra.
# Two more are the workers of an MPIJob.
set -euo pipefail
source ci/lib.sh
source ci/cluster/lab.sh

apt_install openssh-server openssh-client iproute2 procps gcc libc6-dev python3-yaml
mpich=$(conda_env mpich 'mpich=5.0')
isolate

go build -o $bin/ ./cmd/rankrun ./examples/npb_ft ./ci/cluster/meet
go build -buildmode=c-shared -o $lab/private/libmpi.so.12 ./cmd/libmpi
MPICH_CC=gcc "$mpich/bin/mpicc" ci/cluster/sum.c -Wl,-rpath,"$mpich/lib" -o $bin/sum

mkdir /run/sshd $lab/client
ssh-keygen -q -t ed25519 -N '' -f $lab/key
cat >$lab/sshd_config <<END
HostKey $lab/key
AuthorizedKeysFile $lab/key.pub
PidFile none
StrictModes no
UsePAM no
# Keeps the start-up files of the real account from running, and gives a relay the lab's ssh.
SetEnv HOME=$lab/client PATH=$lab/client:/usr/bin:/bin
END
cat >$lab/ssh_config <<END
IdentityFile $lab/key
UserKnownHostsFile $lab/known_hosts
StrictHostKeyChecking accept-new
BatchMode yes
LogLevel ERROR
KexAlgorithms curve25519-sha256
END
printf '#!/bin/sh\nexec /usr/bin/ssh -F %s "$@"\n' $lab/ssh_config >$lab/client/ssh
chmod +x $lab/client/ssh
PATH=$lab/client:$bin:$PATH
for host in alpha beta; do
  boot $host /usr/sbin/sshd -D -e -f $lab/sshd_config
  await ssh $host true
done
eval "$(/usr/bin/python3 ci/cluster/mpijob.py examples/kubernetes/mpijob.yaml $lab/mpijob-hosts || echo false)"
cd $lab
cp $bin/* $lab/private
printf '# the lab\r\nalpha slots=2\r\nroot@10.77.0.3:2' >$lab/hostfile

run 0 rankrun --hostfile $lab/hostfile --tag-output hostname
printed '[0] alpha' '[1] alpha' '[2] beta' '[3] beta'
run 0 rankrun -H 10.77.0.1,login,beta --tag-output sh -c 'echo $RANKWIRE_LOCAL_SIZE ${SSH_CLIENT:+ssh}'
printed '[0] 2' '[1] 2' '[2] 1 ssh'
intact rankrun
intact rankrun -H alpha,beta

# Our ranks: shared memory inside a host, and TCP between the two.
solve=(--hostfile $lab/hostfile --stats)
run 0 rankrun "${solve[@]}" $bin/npb_ft
verified
run 0 $lab/private/rankrun "${solve[@]}" --preload-binary $lab/private/npb_ft
verified
run 0 "$mpich/bin/mpiexec" -launcher ssh -hosts alpha:2,beta:2 $bin/meet -routes
met
run 0 "$mpich/bin/mpiexec" -n 2 -genv RANKWIRE_STALL 300ms meet -late 1s
said '^ +0 +Barrier +rank 1, in collective 1 .*meet/main.go:[0-9]+$'

# Spawned ranks: on a host that has had none, from a copy that only an agent has, and under Hydra.
grown=('a world of 3 met' 'rank 1 by shm' 'rank 2 by cci-tcp')
run 0 rankrun -n 1 -H alpha:2,beta $bin/meet -spawn 2 -routes
printed "${grown[@]}"
run 0 $lab/private/rankrun -n 1 -H alpha:2,beta --preload-binary $lab/private/meet -spawn 2 -routes
printed "${grown[@]}"
run 0 "$mpich/bin/mpiexec" -launcher ssh -hosts alpha,beta -n 1 $bin/meet -spawn 2
printed 'a world of 3 met'

# MPICH's ranks under rankrun.
run 0 rankrun -n 1 sum : -n 1 sum
printed 'rank 0 of 2, sum 1, 2 here, program 0' 'rank 1 of 2, sum 1, 2 here, program 1'
run 0 rankrun -H alpha:2,beta -x UCX_TLS=tcp,self -x FI_PROVIDER=tcp $bin/sum
printed 'rank '{0,1}' of 3, sum 3, 2 here, program 0' 'rank 2 of 3, sum 3, 1 here, program 0'
run 7 rankrun -n 2 sum 7
said 'rank 1 on login aborted the job with code 7'

# The same program on our C library, which only this host has.
run 0 rankrun -H alpha:2,beta --libmpi-file $lab/private/libmpi.so.12 --stats $bin/sum
said 'MPI_Allreduce'
said 'cci-tcp'

# A tree: alpha has the relay that starts beta.
tree=(--fan-out 1 -H alpha,beta)
caller=(sh -c 'echo $(hostname) from ${SSH_CLIENT%% *}')
run 0 rankrun "${tree[@]}" "${caller[@]}"
printed 'alpha from 10.77.0.1' 'beta from 10.77.0.2'
intact rankrun "${tree[@]}"
run 0 $lab/private/rankrun "${solve[@]}" --fan-out 1 --preload-binary $lab/private/npb_ft
verified
# Only this host has the key.
cp $lab/key $lab/private/key
sed "s|$lab/key|$lab/private/key|" $lab/ssh_config >$lab/keyless_config
run 0 rankrun "${tree[@]}" --launch-agent "/usr/bin/ssh -F $lab/keyless_config" "${caller[@]}"
said 'warning: host alpha cannot start ranks on host beta: '
said 'Permission denied'
said '^(alpha|beta) from 10.77.0.1$' 2

# An MPIJob, as its manifest says. Each pod has the job's keys, and the programs where an image would.
mkdir -p $lab/home/.ssh
ssh-keygen -q -t ecdsa -N '' -f $lab/home/.ssh/id_rsa
cp $lab/home/.ssh/{id_rsa.pub,authorized_keys}
ln -s meet $bin/solver
pod=(unshare --mount sh -ec 'mount --bind "$0/home" "${1%/.ssh}"; mount --bind "$0/bin" /usr/local/bin; shift
  exec env -i PATH=/usr/local/bin:/usr/bin:/bin "$@"' $lab "${keys[0]}")
for i in "${!workers[@]}"; do
  echo "10.77.0.$((20 + i)) worker$i ${workers[i]}" >>/etc/hosts
  boot worker$i "${pod[@]}" "${worker[@]}"
  await grep 'Server listening' $lab/worker$i/log
done
run 0 "${pod[@]}" "${launcher[@]}" -routes
met

# Their sshd has a port of its own, which job scripts name in these ways.
trusting="-i $lab/home/.ssh/id_rsa"
printf 'worker0 port=2222\nalpha:2 ifhn=eth0\n' >$lab/ported
run 0 rankrun --mca plm_rsh_args "$trusting" --hostfile $lab/ported sh -c 'echo $(hostname) $RANKWIRE_IF_INCLUDE'
printed worker0 'alpha eth0' 'alpha eth0'
run 0 env OMPI_MCA_plm_rsh_args="-p 2222 $trusting" LSB_MCPU_HOSTS='worker0 1 worker1 1' rankrun --map-by ppr:1:machine hostname
printed worker0 worker1

# Hosts that cannot take part.
run 1 $lab/private/rankrun -H alpha hostname
said 'host alpha: .*use --preload-binary'
run 1 rankrun -H alpha,absent hostname
said 'host absent: ssh: connect to host absent port 22: No route to host'
run 1 rankrun --fan-out 1 -H alpha,absent hostname
said 'host absent: ssh: connect to host absent port 22: No route to host' 1
await clean

for signal in INT TERM; do
  echo "+ SIG$signal to the process group reaches remote ranks through ssh"
  abandoned setsid env --default-signal=INT rankrun -H alpha,beta
  kill -$signal -- -$job
  code=$((128 + $(kill -l $signal)))
  wait $job || (($? == code)) || fail "want exit code $code: $(cat $lab/output)"
  clean || fail "left behind after SIG$signal"
done

echo "+ rankrun is killed"
abandoned $lab/private/rankrun -H alpha,beta --preload-binary
kill -KILL $job
await clean

echo "+ rankrun is killed above a relay"
abandoned $lab/private/rankrun "${tree[@]}" --preload-binary
kill -KILL $job
await clean

echo "+ a relay is killed"
abandoned $lab/private/rankrun "${tree[@]}" --preload-binary
kill -KILL "$(ps -eo pid,stat,comm | awk '$2 !~ /^Z/ && $3 == "rankwire-relay" { print $1 }')"
wait $job && fail "the job succeeded without its relay"
said 'lost host alpha: '
await clean

echo "+ a cable is pulled under four jobs: two have a relay, on either side of it, and one keeps going"
declare -A relayed
for hosts in alpha,beta beta,alpha; do
  abandoned rankrun --fan-out 1 -H $hosts
  relayed[$hosts]=$job
  mv $lab/output $lab/$hosts
done
rankrun -H alpha:2,beta:2 --keep-going $bin/meet -outlive >$lab/hardy 2>&1 </dev/null &
hardy=$!
await grep 'a world of 4 met' $lab/hardy
abandoned rankrun -H alpha,beta
ip link set beta down
wait $job && fail "the job succeeded without beta"
said 'lost host beta: no answer'
wait $hardy || fail "the job that keeps going failed: $(cat $lab/hardy)"
mv $lab/hardy $lab/output
said 'lost host beta: no answer.*goes on without ranks 2-3'
said 'a world of 2 met'
for hosts in "${!relayed[@]}"; do
  wait "${relayed[$hosts]}" && fail "the job on $hosts succeeded without beta"
  mv "$lab/$hosts" $lab/output
  said 'lost host beta: no answer'
done
await clean
