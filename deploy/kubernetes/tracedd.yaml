# tracedd on every Linux node. docs/kubernetes.md says how to get the image there, and how to ask.
apiVersion: v1
kind: Namespace
metadata:
  name: tracedd
  labels:
    # The stricter levels forbid hostPID, host paths and these capabilities. Whoever may exec into
    # a pod here is root on its node.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tracedd
  namespace: tracedd
  labels:
    app.kubernetes.io/name: tracedd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tracedd
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
      # Two pods on one node would share the socket and the spool.
      maxSurge: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tracedd
      annotations:
        kubectl.kubernetes.io/default-container: tracedd
        prometheus.io/scrape: "true"
        prometheus.io/port: "9654"
    spec:
      # The kernel's events carry the node's process ids, and only the node's /proc explains them.
      hostPID: true
      # Pods are named from the node's files. tracedd never talks to the API server.
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A trace is wanted most on a node that is short of memory, where other pods are evicted.
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      # A stop saves the rings in the spool, and waits 20 s for the disk. The uploader has the rest.
      terminationGracePeriodSeconds: 60
      containers:
        - name: tracedd
          image: localhost/tracedd:0.2.0
          imagePullPolicy: IfNotPresent
          args:
            - --metrics=:9654
            - --ring-dir=/run/tracedd-rings
            - --host-cgroups
            - --host-name=$(NODE_NAME)
            # The kubelet's and the runtime's files, which name the pods. It only reads there.
            - --host-root=/proc/1/root
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9654
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          # The control thread answers this. As under systemd, it may be silent for a minute.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          # This fails if a configured session or one of its rules did not start, which halts a rollout.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 10
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              # Far more than it uses at rest: this is its share when the node is busy.
              cpu: 100m
              memory: 192Mi
            limits:
              # A throttled daemon loses events, so this is only a backstop.
              cpu: "2"
              # MemoryBudget=, 1 GiB by default, plus 384 MiB for each of its helpers and for a tracectl.
              # At this limit the kubelet has the whole container killed, not only the helper.
              memory: 2560Mi
          securityContext:
            privileged: false
            # tracefs belongs to root.
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add:
                # Mounting a tracefs of its own, joining the node's cgroup namespace, taking the node's
                # name, and perf events. It also covers BPF, so BPF and PERFMON are not needed.
                - SYS_ADMIN
                # Other processes' mappings, namespaces and root folders in /proc.
                - SYS_PTRACE
                # Reading their binaries, which need not be readable by root.
                - DAC_READ_SEARCH
                # Kernel addresses in /proc/kallsyms, to name kernel functions.
                - SYSLOG
                # The helpers that parse traces and binaries give up root, and are then ended.
                - SETUID
                - SETGID
                - KILL
                # Locking the daemon and its rings in memory. Perf rings count as locked too.
                - IPC_LOCK
                # Drain threads run ahead of the explainer and of tracectl, which share their CPU time.
                - SYS_NICE
                # psi: rules.
                - SYS_RESOURCE
            seccompProfile:
              type: RuntimeDefault
            # The runtimes' default profiles hide every process outside the container.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: state, mountPath: /var/lib/tracedd}
            - {name: sockets, mountPath: /run/tracedd}
            - {name: rings, mountPath: /run/tracedd-rings}
            - {name: scratch, mountPath: /var/tmp}
      volumes:
        # Every pod's limits and throttling. A container sees only its own cgroup otherwise.
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        # Saved traces and the stall log, which must outlive the pod.
        - name: state
          hostPath: {path: /var/lib/tracedd, type: DirectoryOrCreate}
        # For the spans of other pods. It also keeps a second tracedd off the node's spool.
        - name: sockets
          hostPath: {path: /run/tracedd, type: DirectoryOrCreate}
        # It outlives the container, so a killed daemon's successor can save its rings.
        - name: rings
          emptyDir: {medium: Memory}
        # For tracectl's temporary snapshots.
        - name: scratch
          emptyDir: {}
