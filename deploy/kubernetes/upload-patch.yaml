# Adds a container to tracedd's pod that copies the node's logs and saved traces to a store:
#   kubectl -n tracedd create secret generic tracedd-upload --from-file=rclone.conf
#   kubectl -n tracedd patch daemonset tracedd --patch-file upload-patch.yaml
spec:
  template:
    spec:
      initContainers:
        # As a sidecar it stops after the daemon, so its last round has the daemon's last trace.
        - name: upload
          restartPolicy: Always
          image: localhost/tracedd-upload:0.2.0
          imagePullPolicy: IfNotPresent
          args: [--every=1min, --work-dir=/var/lib/tracedd-upload, "traces:"]
          env:
            - {name: RCLONE_CONFIG, value: /etc/rclone/rclone.conf}
            - {name: HOME, value: /var/lib/tracedd-upload}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            # It shares the node's pids, so it must not share a user with anything there.
            runAsUser: 65530
            runAsNonRoot: true
            # The daemon's group, which may read the logs and the spool.
            runAsGroup: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - {name: state, mountPath: /var/lib/tracedd, readOnly: true}
            - {name: upload-work, mountPath: /var/lib/tracedd-upload}
            - {name: upload-config, mountPath: /etc/rclone, readOnly: true}
      volumes:
        # What has been sent. A new pod sends the logs again, and the rows' ids tell the copies apart.
        - name: upload-work
          emptyDir: {}
        - name: upload-config
          secret: {secretName: tracedd-upload, defaultMode: 0440}
