# The monthly update, in one pod. It uses the ConfigMap and the Secret that daskjob.yaml describes.
# Give the job's `dates` a first day alone, so that it runs until today.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: chla-monthly
spec:
  schedule: "0 3 5 * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 86400
  jobTemplate:
    spec:
      # A run that hangs would forbid all later ones. What is done by then is kept, and the next run goes on.
      activeDeadlineSeconds: 86400
      backoffLimit: 3
      podFailurePolicy:  # bad input does not mend itself
        rules: [{action: FailJob, onExitCodes: {operator: In, values: [2]}}]
      template:
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true}
          containers:
            - name: run
              image: chla-cloud:0.3.0
              args: [chla, run, /job/job.yaml]
              envFrom: [{secretRef: {name: chla-keys}}]
              resources: {requests: {cpu: "4", memory: 8Gi}, limits: {cpu: "4", memory: 8Gi}}
              volumeMounts: [{name: job, mountPath: /job}]
          volumes: [{name: job, configMap: {name: chla-job}}]
