# Values for the prometheus-adapter chart: the metric that Stator's chart scales on. It is the mean
# time that a pod's requests waited for a worker, and 0 for a pod that had none.
rules:
  custom:
    - seriesQuery: stator_request_duration_seconds_sum{phase="queue",namespace!="",pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      name: {matches: "^.*$", as: stator_queue_seconds}
      metricsQuery: >-
        sum by (<<.GroupBy>>) (rate(stator_request_duration_seconds_sum{phase="queue",<<.LabelMatchers>>}[1m]))
        / clamp_min(sum by (<<.GroupBy>>) (rate(stator_request_duration_seconds_count{phase="queue",<<.LabelMatchers>>}[1m])), 1e-9)
