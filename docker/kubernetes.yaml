# Replicas on several machines, sharing a PostgreSQL that you run. docs/deployment.md makes the Secret `inkproof`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inkproof
spec:
  replicas: 2
  progressDeadlineSeconds: 21600
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: inkproof }
  template:
    metadata:
      labels: { app.kubernetes.io/name: inkproof }
    spec:
      automountServiceAccountToken: false
      # Service links would set INKPROOF_* variables of their own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: inkproof }
      containers:
        - name: inkproof
          image: registry.example.com/inkproof:0.3.0
          ports:
            - { name: http, containerPort: 8000 }
          # Named one by one, so that a pod lacking any of them does not start with a database or secret of its own.
          env:
            - name: INKPROOF_DATABASE_URL
              valueFrom: { secretKeyRef: { name: inkproof, key: database-url } }
            - name: INKPROOF_SECRET
              valueFrom: { secretKeyRef: { name: inkproof, key: secret } }
            - name: INKPROOF_API_KEY
              valueFrom: { secretKeyRef: { name: inkproof, key: api-key } }
            - { name: INKPROOF_WORKERS, value: "2" }
          # Each worker: 750 MiB, and two PDF processes of up to 512 MiB. The rest is for the supervisor and /tmp.
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { cpu: "2", memory: 4Gi }
          # The port opens after the migration, which a kill would roll back. This allows it six hours.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 10800
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          lifecycle:
            # Requests keep arriving until the removal of this endpoint has reached every node.
            preStop:
              exec: { command: [sleep, "5"] }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: scratch
          emptyDir: { medium: Memory, sizeLimit: 64Mi }
---
apiVersion: v1
kind: Service
metadata:
  name: inkproof
spec:
  selector: { app.kubernetes.io/name: inkproof }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: inkproof
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: inkproof }
