# An application with redoubt as its sidecar, for Kubernetes 1.29 or later. Put in your images and command.
#   redoubt keygen cluster.key
#   kubectl create secret generic redoubt-key --from-file=cluster.key
#   kubectl create configmap app-first-start --from-literal=pod=app-0
#   kubectl apply -f app.yaml                   # add -f failover.yaml for automatic failover
#   kubectl delete configmap app-first-start    # once app-0 is ready
# Without that ConfigMap no pod makes a new database, so one that loses its volume is seeded from its peer.
apiVersion: v1
kind: Service
metadata: {name: app}  # Only the primary's pod is ready, so this leads to it.
spec:
  selector: {app: app}
  ports: [{name: http, port: 80, targetPort: 8000}]
---
apiVersion: v1
kind: Service
metadata: {name: app-peers}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: app}
  ports: [{name: grpc, port: 7420}, {name: metrics, port: 7421}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: app}
spec:
  serviceName: app-peers
  replicas: 2
  # Standbys are never ready, so nothing may wait for that. To upgrade, delete the standby's pod, promote
  # it when it is back, then delete the other.
  podManagementPolicy: Parallel
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 30
      # Changing every file's group at each mount would also loosen its mode.
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: app}}}
      initContainers:
        # A sidecar: it starts before the application, and stops after it.
        - name: redoubt
          image: redoubt:0.1.0
          restartPolicy: Always
          command:
            - sh
            - -ec
            - |
              [ -e /run/redoubt/libredoubt_guard.so ] || cp /usr/lib/libredoubt_guard.so /run/redoubt/
              case $POD in
                "$FIRST_POD") role=--create ;;
                app-0) role="--follow app-1.app-peers:7420" ;;
                *) role="--follow app-0.app-peers:7420" ;;
              esac
              exec redoubt serve /data/app.db $role ${ETCD:+--etcd "$ETCD" --min-in-sync 0} --name "$POD" \
                --listen 0.0.0.0:7420 --advertise "$POD.app-peers:7420" --http 0.0.0.0:7421 --log-format json \
                --on-role-change 'cd /run/redoubt && echo "$REDOUBT_ROLE $REDOUBT_EPOCH" >next && mv next role'
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: FIRST_POD, valueFrom: {configMapKeyRef: {name: app-first-start, key: pod, optional: true}}}
            - {name: ETCD, valueFrom: {configMapKeyRef: {name: app-failover, key: etcd, optional: true}}}
          readinessProbe: {httpGet: {path: /primary, port: 7421}, periodSeconds: 1, failureThreshold: 2}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: run, mountPath: /run/redoubt}
            - {name: tmp, mountPath: /tmp}
            - {name: key, mountPath: /etc/redoubt, readOnly: true}
      containers:
        - name: app
          image: your-application
          command:
            - sh
            - -ec
            - |
              cd /run/redoubt
              rm -f role-at-start
              until cp role role-at-start 2>/dev/null; do sleep 1; done
              cd "$OLDPWD"
              LD_PRELOAD=/run/redoubt/libredoubt_guard.so exec your-server --database /data/app.db --port 8000
          # A connection opened on a standby stays read-only, so a change of role restarts the application.
          livenessProbe:
            exec: {command: [sh, -c, "cd /run/redoubt; [ ! -e role-at-start ] || cmp role role-at-start"]}
            periodSeconds: 1
            failureThreshold: 1
            timeoutSeconds: 10
          readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 1}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: run, mountPath: /run/redoubt}
      volumes:
        - {name: run, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: key, secret: {secretName: redoubt-key, defaultMode: 0440}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 30Gi}}}
