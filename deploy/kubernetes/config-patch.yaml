# Replaces the image's tracedd.conf and its sessions with those of two ConfigMaps:
#   kubectl -n tracedd create configmap tracedd --from-file=tracedd.conf
#   kubectl -n tracedd create configmap tracedd-sessions --from-file=sessions.d
#   kubectl -n tracedd patch daemonset tracedd --patch-file config-patch.yaml
spec:
  template:
    spec:
      containers:
        - name: tracedd
          volumeMounts:
            - {name: config, mountPath: /etc/tracedd/tracedd.conf, subPath: tracedd.conf, readOnly: true}
            - {name: sessions, mountPath: /etc/tracedd/sessions.d, readOnly: true}
      volumes:
        - name: config
          configMap: {name: tracedd}
        - name: sessions
          configMap: {name: tracedd-sessions}
