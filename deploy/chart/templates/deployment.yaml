apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "millwright.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  # Two releases must not run at once. Temporal keeps the work while no worker runs.
  strategy: { type: Recreate }
  selector:
    matchLabels: {{- include "millwright.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "millwright.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      # The worker never calls this cluster's API, and EKS mounts a token of its own for AWS.
      automountServiceAccountToken: false
      # A Service's variables, such as MILLWRIGHT_PORT, would read as settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "millwright.labels" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: {{ required "Set image to the one that you built from the Dockerfile." .Values.image | quote }}
          envFrom:
            - secretRef: { name: {{ quote .Values.secret }} }
          env:
            {{- range $name, $value := merge (dict "MILLWRIGHT_HTTP_ADDRESS" "0.0.0.0:9090") .Values.env }}
            - { name: {{ quote $name }}, value: {{ quote $value }} }
            {{- end }}
          ports:
            - { name: http, containerPort: 9090 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          # A restart would not mend an outage of Temporal, so only readiness asks it. That can take 5 seconds.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 8
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 8
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
      {{- with .Values.filesSecret }}
          volumeMounts:
            - { name: files, mountPath: /etc/millwright, readOnly: true }
      volumes:
        - name: files
          secret: { secretName: {{ quote . }} }
      {{- end }}
