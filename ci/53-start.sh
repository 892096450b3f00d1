#!/bin/bash
# Starts ranks without rankrun: under Open MPI's mpirun, and as the pods of an Indexed Job.
set -euo pipefail
source ci/lib.sh
source ci/cluster/lab.sh

apt_install iproute2 procps python3-yaml
ompi=$(conda_env openmpi 'openmpi=5.0')
isolate

go build -o $bin/ ./ci/cluster/meet
CGO_ENABLED=0 go build -tags pmix -o $bin/meet-pmix ./ci/cluster/meet
PATH=$bin:$PATH

mpirun=("$ompi/bin/mpirun" --allow-run-as-root --oversubscribe)
run 0 "${mpirun[@]}" -n 3 meet-pmix -routes
printed 'a world of 3 met' 'rank '{1,2}' by shm'
run 1 "${mpirun[@]}" -n 2 meet-pmix -spawn 1
said 'mpi.Spawn.*run the program with rankrun'
run 1 "${mpirun[@]}" -n 2 meet
said 'as one of 2 tasks.*build the program with -tags pmix'
run 1 "${mpirun[@]}" -n 2 -x RANKWIRE_PMIX_LIBRARY=/absent meet-pmix
said 'cannot load libpmix: /absent.*RANKWIRE_PMIX_LIBRARY'

# This prints the number of pods, the name that Kubernetes gives the first, and what each runs.
mapfile -t manifest < <(/usr/bin/python3 - <<'END'
import yaml
service, job = yaml.safe_load_all(open("examples/kubernetes/indexed-job.yaml"))
name, spec = job["metadata"]["name"], job["spec"]
pod = spec["template"]["spec"]
assert service["spec"]["clusterIP"] == "None" and service["spec"]["selector"] == {"job-name": name}
assert service["metadata"]["name"] == pod["subdomain"]
assert spec["completionMode"] == "Indexed" and spec["parallelism"] == spec["completions"]
print(spec["completions"], f"{name}-0.{pod['subdomain']}", sep="\n")
for variable in pod["containers"][0]["env"]:
    print(variable["name"], variable.get("value", "what kubectl has stored"), sep="=")
print(*pod["containers"][0]["command"], sep="\n")
END
)
pods=${manifest[0]}
ln -s meet $bin/solver
for ((i = 0; i < pods; i++)); do
  echo "10.77.0.$((10 + i)) pod$i" >>/etc/hosts
  boot pod$i true
done

# start ARGUMENT...: starts the pods, the first last. All have one host name, which must not make them share memory.
start() {
  for ((i = pods - 1; i >= 0; i--)); do
    nsenter --net=/run/netns/pod$i env JOB_COMPLETION_INDEX=$i "${manifest[@]:2}" "$@" >$lab/pod$i/log 2>&1 &
    pids[i]=$!
  done
}
succeed() {
  for pid; do
    await test ! -e "/proc/$pid"
    wait "$pid" || fail "a pod failed"
  done
}
listening() { ip netns exec pod0 ss -Hltn 'sport = 7077' | grep .; }
connected() { (($(ip netns exec pod0 ss -Htn state established 'sport = 7077' | wc -l) == pods - 1)); }

echo "+ the pods of an Indexed Job, before the first has a name"
start -routes
await listening
echo "10.77.0.10 ${manifest[1]}" >>/etc/hosts
succeed "${pids[@]}"
cp $lab/pod0/log $lab/output
printed "a world of $pods met" 'rank '{1,2,3}' by cci-tcp'

echo "+ one pod is killed, and another falls silent"
start -outlive
await grep -q "a world of $pods met" $lab/pod0/log
await connected
kill -KILL "${pids[pods - 1]}"
ip link set pod$((pods - 2)) down
succeed "${pids[@]:0:pods-2}"
cp $lab/pod0/log $lab/output
said "^a world of $((pods - 2)) met" 1
said '^rankwire: rank [23] .* is lost' 2
