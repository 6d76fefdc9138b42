# Example Prometheus alert rules for a scrape job named "inkproof". Adapt the thresholds to your volume and staffing.
groups:
  - name: inkproof
    rules:
      - alert: InkproofDown
        expr: absent(up{job="inkproof"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations: { summary: No replica answers the scrape. }

      - alert: InkproofServerErrors
        expr: |
          sum(rate(inkproof_requests_total{status=~"5.."}[10m])) / sum(rate(inkproof_requests_total[10m])) > 0.02
        for: 10m
        labels: { severity: critical }
        annotations: { summary: More than 2% of requests fail with a server error. }

      # Every replica reports the same queue, so these two take the maximum and not the sum.
      - alert: InkproofReviewOverdue
        expr: max(inkproof_review_oldest_age_seconds) > 4 * 3600
        for: 10m
        labels: { severity: warning }
        annotations: { summary: A review has waited for more than 4 hours. }

      - alert: InkproofReviewBacklog
        expr: max(inkproof_review_queue_depth) > 500
        for: 30m
        labels: { severity: warning }
        annotations: { summary: More than 500 reviews are waiting. }

      - alert: InkproofRejectionsHigh
        expr: |
          sum(increase(inkproof_verifications_total{decision="reject"}[6h]))
            / sum(increase(inkproof_verifications_total[6h])) > 0.15
          and sum(increase(inkproof_verifications_total[6h])) >= 200
        for: 30m
        labels: { severity: warning }
        annotations: { summary: More than 15% of the documents of the last 6 hours were rejected. }

      - alert: InkproofScoreDrift
        expr: |
          abs(
            histogram_quantile(0.5, sum by (channel, le) (rate(inkproof_score_bucket[1d])))
            - histogram_quantile(0.5, sum by (channel, le) (rate(inkproof_score_bucket[7d] offset 1d)))
          ) > 2
          and sum by (channel) (increase(inkproof_score_count[1d])) >= 200
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The median score of the channel {{ $labels.channel }} is more than 2 from that of the week before.
