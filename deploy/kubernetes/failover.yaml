# Automatic failover for app.yaml: a three-member etcd, and the ConfigMap that points redoubt at it. If you
# have an etcd, keep only the ConfigMap. Pods read it when they start. The surviving pod takes writes alone,
# since app.yaml gives --min-in-sync 0.
apiVersion: v1
kind: ConfigMap
metadata: {name: app-failover}
data:
  etcd: etcd-0.etcd:2379,etcd-1.etcd:2379,etcd-2.etcd:2379
---
apiVersion: v1
kind: Service
metadata: {name: etcd}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: etcd}
  ports: [{name: client, port: 2379}, {name: peer, port: 2380}]
---
# This etcd has no TLS, so only its members and the application's pods may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: etcd}
spec:
  podSelector: {matchLabels: {app: etcd}}
  ingress:
    - from: [{podSelector: {matchExpressions: [{key: app, operator: In, values: [app, etcd]}]}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: etcd}
spec:
  serviceName: etcd
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: etcd}}
  template:
    metadata: {labels: {app: etcd}}
    spec:
      enableServiceLinks: false  # etcd would take ETCD_* variables for its own options.
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: etcd}}}
      containers:
        - name: etcd
          image: redoubt-etcd:0.1.0  # The Dockerfile's etcd target.
          args:
            - --name=$(POD)
            - --pre-vote
            - --listen-client-urls=http://0.0.0.0:2379
            - --listen-peer-urls=http://0.0.0.0:2380
            - --advertise-client-urls=http://$(POD).etcd:2379
            - --initial-advertise-peer-urls=http://$(POD).etcd:2380
            - --initial-cluster=etcd-0=http://etcd-0.etcd:2380,etcd-1=http://etcd-1.etcd:2380,etcd-2=http://etcd-2.etcd:2380
          env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          readinessProbe: {httpGet: {path: /health, port: 2379}}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}
