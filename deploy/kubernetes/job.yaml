# A job whose Dask cluster is made by the Dask operator for each run, and deleted after it.
train:
  input: s3://sparsedist/patches.zarr
  model: {type: gaussian_mixture, n_components: 64}
  output: s3://sparsedist/models/patches
apply:
  action: predict
  output: s3://sparsedist/out/labels.zarr
cluster:
  class: dask_kubernetes.operator.KubeCluster
  timeout: 900
  options:
    namespace: sparsedist
    shutdown_on_close: true
    resource_timeout: 900
    quiet: true
    custom_cluster_spec:
      apiVersion: kubernetes.dask.org/v1
      kind: DaskCluster
      metadata:
        name: patches-{run}
      spec:
        # Should the run be killed outright, the operator deletes the idle cluster.
        idleTimeout: 1800
        worker:
          replicas: 8
          spec:
            automountServiceAccountToken: false
            securityContext: {runAsNonRoot: true}
            containers:
              - name: worker
                image: registry.example/sparsedist:0.2.0
                args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "4", --memory-limit, 15GB]
                envFrom:
                  - secretRef: {name: storage}
                resources:
                  requests: {cpu: "4", memory: 16Gi}
                  limits: {memory: 16Gi}
        scheduler:
          spec:
            automountServiceAccountToken: false
            securityContext: {runAsNonRoot: true}
            containers:
              - name: scheduler
                image: registry.example/sparsedist:0.2.0
                args: [dask, scheduler]
                ports:
                  - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                  - {name: http-dashboard, containerPort: 8787, protocol: TCP}
                readinessProbe:
                  httpGet: {port: http-dashboard, path: /health}
                resources:
                  requests: {cpu: "1", memory: 4Gi}
          service:
            type: ClusterIP
            selector:
              dask.org/cluster-name: patches-{run}
              dask.org/component: scheduler
            ports:
              - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
              - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}
