# The worker of the Prefect work pool `sparsedist`. Flow runs are processes in its pod; each makes
# its own DaskCluster for the heavy work. It expects two Secrets in the namespace:
#   prefect  PREFECT_API_URL, and PREFECT_API_KEY if the server wants one
#   storage  AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, and AWS_ENDPOINT_URL if not Amazon's
apiVersion: v1
kind: Namespace
metadata: {name: sparsedist}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: prefect-worker, namespace: sparsedist}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: dask-clusters, namespace: sparsedist}
rules:
  - apiGroups: [kubernetes.dask.org]
    resources: [daskclusters, daskworkergroups, daskworkergroups/scale, daskautoscalers]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods, pods/status, pods/log, services]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: dask-clusters, namespace: sparsedist}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dask-clusters}
subjects:
  - {kind: ServiceAccount, name: prefect-worker, namespace: sparsedist}
---
# Whoever reaches a Dask scheduler can run code on its workers.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: private, namespace: sparsedist}
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: prefect-worker, namespace: sparsedist}
spec:
  replicas: 1
  selector:
    matchLabels: {app: prefect-worker}
  template:
    metadata:
      labels: {app: prefect-worker}
    spec:
      serviceAccountName: prefect-worker
      securityContext: {runAsNonRoot: true}
      containers:
        - name: worker
          image: registry.example/sparsedist:0.2.0
          args: [prefect, worker, start, --pool, sparsedist, --type, process, --limit, "2"]
          envFrom:
            - secretRef: {name: prefect}
            - secretRef: {name: storage}
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi}
