# Prometheus alert rules for srptd. Name this file under rule_files in prometheus.yml.
groups:
  - name: srptd
    rules:
      - alert: SrptdDown
        expr: up == 0 and on (job, instance) max_over_time(srptd_build_info[1d])
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "srptd on {{ $labels.instance }} does not answer."

      - alert: SrptdDiskNotReady
        expr: srptd_disk_ready == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Hosts cannot use disk {{ $labels.disk }}. srptd status says why."

      - alert: SrptdDiskStalled
        expr: srptd_disk_oldest_command_seconds > 30
        labels: { severity: critical }
        annotations:
          summary: "A command has waited over 30 s for disk {{ $labels.disk }}."

      - alert: SrptdDiskPathLost
        expr: srptd_disk_path_lost == 1
        labels: { severity: critical }
        annotations:
          summary: "The file of disk {{ $labels.disk }} was deleted, moved or replaced. Save its data before srptd closes it."

      - alert: SrptdDiskErrors
        expr: increase(srptd_disk_errors_total{kind!="other"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A {{ $labels.kind }} of disk {{ $labels.disk }} has failed."

      # Only for a file with holes, which a host's writes will fill.
      - alert: SrptdDiskRunningOutOfSpace
        expr: >-
          srptd_disk_free_bytes < (srptd_disk_size_bytes - srptd_disk_allocated_bytes)
          and (srptd_disk_free_bytes < 2^30 or predict_linear(srptd_disk_free_bytes[1h], 4 * 3600) < 0)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The file system under disk {{ $labels.disk }} has under 1 GiB left, or will be full in four hours."

      # These two end by themselves after a day, since the host may have left on purpose.
      - alert: SrptdHostLostAPath
        expr: srptd_initiator_paths > 0 and srptd_initiator_paths < max_over_time(srptd_initiator_paths[1d])
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.initiator }} has fewer paths to target {{ $labels.target }} than it had."

      - alert: SrptdHostGone
        expr: srptd_initiator_paths == 0 and max_over_time(srptd_initiator_paths[1d]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.initiator }} has no path left to target {{ $labels.target }}."

      - alert: SrptdListenerDown
        expr: srptd_listener_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No host can log in through {{ $labels.listener }}."

      - alert: SrptdConfigNotApplied
        expr: srptd_config_differs == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The configuration file is not what is running, and a restart would use it."

      - alert: SrptdLogNotRead
        expr: increase(srptd_log_lines_dropped_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "srptd drops log lines, since nothing reads them."
