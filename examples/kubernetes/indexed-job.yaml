# One rank in each pod, with no launcher, no ssh and no operator. Put in your image and command, and then:
#
#   kubectl create secret generic solver --from-literal=secret="$(head -c 32 /dev/urandom | base64)"
#   kubectl apply -f indexed-job.yaml
apiVersion: v1
kind: Service
metadata:
  name: solver
spec:
  clusterIP: None # so that each pod has a name: solver-0.solver, solver-1.solver, ...
  publishNotReadyAddresses: true
  selector:
    job-name: solver
---
apiVersion: batch/v1
kind: Job
metadata:
  name: solver
spec:
  completionMode: Indexed # Kubernetes sets JOB_COMPLETION_INDEX, which is the rank
  completions: 4
  parallelism: 4
  backoffLimit: 0 # a pod cannot rejoin a job that has started
  template:
    spec:
      subdomain: solver
      restartPolicy: Never
      containers:
        - name: rank
          image: solver:latest
          command: [solver]
          env:
            - name: RANKWIRE_COORDINATOR
              value: solver-0.solver:7077
            - name: RANKWIRE_SIZE # the same as completions
              value: "4"
            - name: RANKWIRE_SECRET
              valueFrom:
                secretKeyRef: {name: solver, key: secret}
