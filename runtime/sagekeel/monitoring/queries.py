"""The PromQL that the dashboard and the alerts share. Each query has a series per Deployment."""

from dataclasses import dataclass

_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
POD_SUFFIX = f"(?:-{_RANDOM}{{4,10}}-?{_RANDOM}{{5}}|-[0-9]+)?"
"""What Kubernetes adds to a Deployment's name, or to a StatefulSet's, to name a pod."""

_OVERLOAD = 'reason=~"queue_full|queue_timeout|deadline|displaced"'


@dataclass(frozen=True)
class Queries:
    window: str
    """The span over which rates are taken."""
    matchers: tuple[str, ...] = ()
    """Label matchers that choose the pods."""

    def gauge(self, metric: str) -> str:
        return _sum_by_deployment(self._selector(metric))

    def rate(self, metric: str, *matchers: str, by: str = "") -> str:
        selector = self._selector(metric, *matchers)
        return _sum_by_deployment(f"rate({selector}[{self.window}])", by)

    def quantile(self, quantile: float, histogram: str) -> str:
        return f"histogram_quantile({quantile}, {self.rate(f'{histogram}_bucket', by='le')})"

    def share_of_slots_in_use(self) -> str:
        """No series for pods with no cap."""
        in_use = self._mean_over_window("sagekeel_active_requests")
        return f"{in_use} / ({self._mean_over_window('sagekeel_slots')} > 0)"

    def share_refused(self) -> str:
        """For overload only. A request that is too large or malformed is the caller's fault."""
        refused = self.rate("sagekeel_refusals_total", _OVERLOAD)
        return f"{refused} / ({refused} + {self.rate('model_invocations_total')})"

    def share_of_errors(self) -> str:
        return f"{self.rate('model_errors_total')} / {self.rate('model_invocations_total')}"

    def pods_shedding(self) -> str:
        """A pod that sheds half of the time counts as half a pod."""
        return self._mean_over_window("sagekeel_shedding")

    def _mean_over_window(self, gauge: str) -> str:
        return _sum_by_deployment(f"avg_over_time({self._selector(gauge)}[{self.window}])")

    def _selector(self, metric: str, *matchers: str) -> str:
        if all_matchers := (*self.matchers, *matchers):
            return f"{metric}{{{', '.join(all_matchers)}}}"
        return metric


def _sum_by_deployment(series: str, by: str = "") -> str:
    """Scrape set-ups agree only on `namespace` and `pod`, so the pod's name gives the rest."""
    labels = ", ".join(filter(None, ("namespace", "deployment", by)))
    named = f'label_replace({series}, "deployment", "$1", "pod", "(.+?){POD_SUFFIX}")'
    return f"sum by ({labels}) ({named})"
