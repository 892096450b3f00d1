# For Kubeflow's MPI operator, with rankrun in place of mpirun. The image needs rankrun and your
# program in /usr/local/bin, OpenSSH's client and server, and the folder /run/sshd.
#
#   kubectl apply -f mpijob.yaml
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: solver
spec:
  slotsPerWorker: 2 # rankrun reads the operator's host file, and starts a rank for each slot
  mpiImplementation: OpenMPI
  sshAuthMountPath: /root/.ssh
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          terminationGracePeriodSeconds: 30
          containers:
            - name: launcher
              image: solver:latest
              command: [rankrun]
              args:
                - --grace=25s # less than the pod has
                - --launch-agent=ssh -T -p 2222 -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null
                - solver
              env:
                - name: RANKWIRE_STALL # settings reach every rank
                  value: 5m
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: solver:latest
              # The job's key is the host key too, so the image needs none.
              command: [/usr/sbin/sshd, -De, -f, /dev/null, -p, "2222", -h, /root/.ssh/id_rsa, -o, StrictModes=no]
              readinessProbe:
                tcpSocket: {port: 2222}
