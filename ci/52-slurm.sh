#!/bin/bash
# Runs ranks under a real Slurm of two nodes, and rankrun inside its allocations.
set -euo pipefail
source ci/lib.sh
source ci/cluster/lab.sh

apt_install slurmctld slurmd slurm-client munge libpmix-dev iproute2 procps
isolate

go build -o $bin/ ./cmd/rankrun ./examples/npb_ft ./ci/cluster/meet
CGO_ENABLED=0 go build -tags pmix -o $bin/meet-pmix ./ci/cluster/meet
PATH=$bin:$PATH

mkdir -p /run/munge $lab/login/state
export SLURM_CONF=$lab/slurm.conf
cat >$SLURM_CONF <<END
ClusterName=lab
SlurmctldHost=login
SlurmUser=root
StateSaveLocation=$lab/login/state
SlurmdSpoolDir=$lab/%n/spool
SlurmdPidFile=$lab/%n/pid
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
MpiDefault=none
GresTypes=gpu
NodeName=alpha,beta CPUs=4 Gres=gpu:dummy:2
PartitionName=all Nodes=ALL Default=YES State=UP
END
for i in 0 1; do mknod $lab/gpu$i c 1 3; done
echo "Name=gpu Type=dummy File=$lab/gpu[0-1]" >$lab/gres.conf
mungekey --create --keyfile $lab/munge.key
munged --foreground --force --key-file $lab/munge.key --seed-file $lab/munge.seed 2>/dev/null &
await munge --no-input
slurmctld -D >$lab/login/log 2>&1 &
boot alpha slurmd -D
boot beta slurmd -D
await sh -c '[ "$(sinfo --noheader --states=idle --format=%D)" = 2 ]'
cd $lab

# Our ranks, with no rankrun.
tasks=(srun --quiet --nodes=2 --ntasks-per-node=2)
run 0 "${tasks[@]}" --mpi=pmi2 meet -routes
met
run 137 "${tasks[@]}" --mpi=pmi2 meet -spawn 1 # Slurm kills a job that aborts
said 'mpi.Spawn.*run the program with rankrun'
run 0 "${tasks[@]}" --mpi=pmix meet-pmix -routes
met
run 1 "${tasks[@]}" --mpi=pmix meet
said 'as one of 4 tasks.*-tags pmix, or use srun --mpi=pmi2' 4
run 1 "${tasks[@]}" --mpi=none meet-pmix
said 'as one of 4 tasks.*: use srun --mpi=pmi2' 4
run 0 sbatch --quiet --wait --ntasks=4 --output=$lab/batch --wrap meet
grep -qx 'a world of 1 met' $lab/batch || fail "a batch shell printed: $(cat $lab/batch)"

# rankrun takes its hosts from the allocation. There is no sshd, so only srun reaches them.
allocate=(salloc --quiet --nodes=2 --ntasks-per-node=2)
run 0 "${allocate[@]}" rankrun --tag-output hostname
printed '[0] alpha' '[1] alpha' '[2] beta' '[3] beta'
run 0 "${allocate[@]}" rankrun --stats npb_ft
verified
run 0 "${allocate[@]}" rankrun -n 1 meet -spawn 3 -routes
met
run 0 "${allocate[@]}" --cpus-per-task=2 rankrun -n 3 --preload-binary sh -c 'echo $(hostname) $SLURM_CPUS_PER_TASK'
printed 'alpha 2' 'alpha 2' 'beta 2'
run 3 "${allocate[@]}" rankrun sh -c '[ $RANKWIRE_RANK = 3 ] && exit 3; exec tail -f /dev/null'
said 'rank 3 on beta exited with code 3'

# Ranks get the nodes and GPUs that srun gives its tasks.
seen=(sh -c 'echo ${RANKWIRE_RANK:-$SLURM_PROCID} $(hostname) $SLURM_LOCALID $CUDA_VISIBLE_DEVICES')
as_srun() {
  run 0 salloc --quiet --nodes=2 "$@" sh -c 'srun "$@" >expected && rankrun "$@"' sh "${seen[@]}"
  mapfile -t expected <expected
  printed "${expected[@]}"
}
as_srun --gpus=4
printed '0 alpha 0 0,1' '1 beta 0 0,1'
as_srun --gpus=3
as_srun --gpus=4 --ntasks-per-gpu=1
printed '0 alpha 0 0' '1 alpha 1 1' '2 beta 0 0' '3 beta 1 1'
as_srun --ntasks=4 --gpus-per-task=1
printed '0 alpha 0 0' '1 alpha 1 1' '2 beta 0 0' '3 beta 1 1'
as_srun --ntasks-per-node=2 --gpus-per-node=dummy:2 --gpu-bind=map_gpu:1,0
as_srun --ntasks=4 --distribution=cyclic
printf '#!/bin/sh\nexec rankrun "$@"\n' >script
run 0 sbatch --quiet --wait --nodes=2 --ntasks=4 --gpus-per-task=dummy:1 --output=batch script -genvall "${seen[@]}"
cp batch $lab/output
printed '0 alpha 0 0' '1 alpha 1 1' '2 beta 0 0' '3 beta 1 1'

# rankrun inside a step on one node still has the whole allocation, and asks each node for its sockets.
run 0 salloc --quiet --nodes=2 srun --nodes=1 --ntasks=1 rankrun hostname
printed alpha beta
run 0 salloc --quiet --nodes=2 --ntasks=4 --gpus-per-task=1 srun --nodes=1 --ntasks=1 rankrun "${seen[@]}"
printed '0 alpha 0 0' '1 alpha 1 1' '2 beta 0 0' '3 beta 1 1'
run 0 "${allocate[@]}" env HWLOC_SYNTHETIC='package:3 core:1' rankrun --map-by ppr:1:socket --bind-to none hostname
printed alpha{,,} beta{,,}

intact "${allocate[@]}" rankrun -N 1
await clean

echo "+ rankrun is killed, and its allocation stays"
abandoned "${allocate[@]}" sh -c 'rankrun -N 1 "$@" & echo $! >pid; exec sleep 600' sh
kill -KILL "$(cat pid)"
await clean
