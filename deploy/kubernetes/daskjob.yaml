# One run on a cluster of its own. Needs the Dask operator, and:
#   kubectl create configmap chla-job --from-file=job.yaml --from-file=bays.geojson
#   kubectl create secret generic chla-keys --from-env-file=keys.env
# The job's `output` must be a bucket. The operator sets DASK_SCHEDULER_ADDRESS.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: chla
spec:
  job:
    spec:
      restartPolicy: Never
      activeDeadlineSeconds: 86400
      securityContext: &unprivileged {runAsNonRoot: true}
      containers:
        - name: job
          image: &image chla-cloud:0.3.0
          args: [chla, run, /job/job.yaml]
          # The scheduler may have to wait for a node and for its image.
          env: [{name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 15m}]
          envFrom: &keys [{secretRef: {name: chla-keys}}]
          resources: {requests: {cpu: "2", memory: 4Gi}, limits: {cpu: "2", memory: 4Gi}}
          volumeMounts: [{name: job, mountPath: /job}]
      volumes: [{name: job, configMap: {name: chla-job}}]
  cluster:
    spec:
      worker:
        replicas: 8
        spec:
          securityContext: *unprivileged
          containers:
            - name: worker
              image: *image
              args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "6", --memory-limit, 4GiB]
              envFrom: *keys
              # The limit is how a worker knows its cores. Without it, it computes as if the node were its own.
              resources: {requests: {cpu: "2", memory: 4Gi}, limits: {cpu: "2", memory: 4Gi}}
      scheduler:
        spec:
          securityContext: *unprivileged
          containers:
            - name: scheduler
              image: *image
              args: [dask, scheduler]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe: {httpGet: {port: http-dashboard, path: /health}, periodSeconds: 10}
              resources: {requests: {cpu: "1", memory: 2Gi}}
        service:
          type: ClusterIP
          selector: {dask.org/cluster-name: chla, dask.org/component: scheduler}
          ports:
            - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
            - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}
