"""Does for an MPIJob what Kubeflow's operator does, and prints the result for bash to evaluate."""
import shlex
import sys

import yaml

manifest, hostfile = sys.argv[1:]
job = yaml.safe_load(open(manifest))
name, spec = job["metadata"]["name"], job["spec"]
assert (job["apiVersion"], job["kind"], spec["mpiImplementation"]) == ("kubeflow.org/v2beta1", "MPIJob", "OpenMPI")
roles, slots = spec["mpiReplicaSpecs"], spec["slotsPerWorker"]


def command(role, **variables):
    (container,) = roles[role]["template"]["spec"]["containers"]
    variables = {v["name"]: v["value"] for v in container.get("env", [])} | variables
    return [f"{key}={value}" for key, value in variables.items()] + container["command"] + container.get("args", [])


workers = [f"{name}-worker-{i}.{name}.default.svc" for i in range(roles["Worker"]["replicas"])]
with open(hostfile, "w") as file:
    file.writelines(f"{worker} slots={slots}\n" for worker in workers)
launcher = command(
    "Launcher",
    OMPI_MCA_orte_default_hostfile=hostfile,
    OMPI_MCA_orte_keep_fqdn_hostnames="true",
    OMPI_MCA_orte_set_default_slots=slots,
    OMPI_MCA_plm_rsh_args="-o ConnectionAttempts=10",
)
for variable, words in dict(workers=workers, worker=command("Worker"), launcher=launcher, keys=[spec["sshAuthMountPath"]]).items():
    print(f"{variable}=({shlex.join(words)})")
