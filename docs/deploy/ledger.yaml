apiVersion: v1
kind: Service
metadata: {name: ledger}
spec:
  clusterIP: None
  # No pod is ready until all have found each other.
  publishNotReadyAddresses: true
  selector: {app: ledger}
  ports: [{name: supervisor, port: 6699}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ledger}
data:
  storm.yaml: |
    topology.workers: 3
    topology.tls.dir: /etc/ledger/keys
    topology.state.dir: /var/lib/ledger/state
    topology.metrics.address: 0.0.0.0:9464
    # A pod that is deleted leaves the run, which goes on when its successor has joined.
    supervisor.on.sigterm: leave
    topology.hosts:
      - {name: ledger-0, address: "ledger-0.ledger:6699", slots: [6700, 6701]}
      - {name: ledger-1, address: "ledger-1.ledger:6699", slots: [6700, 6701]}
      - {name: ledger-2, address: "ledger-2.ledger:6699", slots: [6700, 6701]}
---
# Lets a drain of nodes take one host at a time.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ledger}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: ledger}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ledger}
spec:
  serviceName: ledger
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      # More than topology.stop.timeout.secs.
      terminationGracePeriodSeconds: 45
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
      containers:
        - name: ledger
          image: ledger:0.1.0
          command: [ledger, --config, /etc/ledger/config/storm.yaml, --dir, /var/lib/ledger]
          args: [-c, "supervisor.host.name=$(POD_NAME)"]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports: [{name: metrics, containerPort: 9464}]
          # Not a liveness probe: it also fails while a worker restarts or the leading host is away.
          readinessProbe:
            httpGet: {path: /health, port: metrics}
          volumeMounts:
            - {name: config, mountPath: /etc/ledger/config, readOnly: true}
            - {name: keys, mountPath: /etc/ledger/keys, readOnly: true}
            - {name: data, mountPath: /var/lib/ledger}
      volumes:
        - name: config
          configMap: {name: ledger}
        - name: keys
          secret: {secretName: ledger-keys, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
