"""What can refuse a Create call: a fault, lint's rules, or a missing permission."""

from collections.abc import Callable, Sequence

from sagekeel.nested import value_at
from sagekeel.pipeline.step_types import step_type_creating
from sagekeel.resources import MODEL_PACKAGE, Resource
from sagekeel.retry.capacity import job_plan
from sagekeel.sources import stand_ins
from sagekeel_harness.aws.cloudformation.resource import Made
from sagekeel_harness.aws.iam.policies import Policies
from sagekeel_harness.aws.iam.role_session import RoleSession
from sagekeel_harness.aws.sagemaker.clock import VirtualClock
from sagekeel_harness.aws.sagemaker.job import Owner, role_in
from sagekeel_harness.aws.sagemaker.protocol import ApiCall, Refusal, arn_of
from sagekeel_harness.aws.sagemaker.scenario import Scenario
from sagekeel_harness.aws.sagemaker.strikes import Subject


class Admission:
    """
    Args:
        step_behind: The step that made a call, if one did.
        iam_resources: The stacks' roles and policies, as they are now.
    """

    def __init__(
        self,
        clock: VirtualClock,
        scenario: Scenario,
        step_behind: Callable[[ApiCall], Owner | None],
        iam_resources: Callable[[], Sequence[Made]],
    ) -> None:
        self._clock = clock
        self._scenario = scenario
        self._step_behind = step_behind
        self._iam_resources = iam_resources
        self._policies_source: Sequence[Made] = []
        self._policies = Policies([])

    def admit(self, resource: Resource, call: ApiCall) -> Owner:
        """Raises Refusal."""
        owner = self._step_behind(call) or self._outside_caller(resource, call)
        if owner.run or resource.is_job:
            self._refuse_by_fault(owner.subject, call)
        _refuse_invalid(resource, call, owner)
        self._refuse_unauthorized(resource, call, owner)
        # A job fails for this only once it has an instance.
        if not resource.is_job and (missing := owner.missing_input(call.body)):
            raise Refusal("ValidationException", missing)
        return owner

    def session(self, role_arn: str | None, region: str, owner: Owner) -> RoleSession | None:
        if role_arn is None:
            return None
        return RoleSession(self._current_policies(), role_arn, region, owner.not_judged)

    def _current_policies(self) -> Policies:
        resources = self._iam_resources()
        if resources != self._policies_source:
            self._policies_source = resources
            self._policies = Policies(resources)
        return self._policies

    def _outside_caller(self, resource: Resource, call: ApiCall) -> Owner:
        step_type = step_type_creating(resource)
        name = self._scenario.name_for_job(call.body.get(resource.name_key, ""))
        if resource.is_job:
            self._scenario.register(name, step_type)
        return Owner(Subject(name, step_type))

    def _refuse_by_fault(self, subject: Subject, call: ApiCall) -> None:
        strikes = self._scenario.strikes
        now = self._clock.now()
        strikes.start_attempt(subject, now)
        fault = strikes.next_fault(subject, now)
        if fault is None or fault.refusal is None:
            # The quota must cover every type that the job might fall back on.
            fault = strikes.next_fault(
                subject,
                now,
                job_plan(call.body).instance_types,
                among=lambda each: each.targets_instances and each.refusal is not None,
            )
        if fault and (refusal := fault.refusal):
            strikes.strike(fault, subject, now)
            raise refusal

    def _refuse_unauthorized(self, resource: Resource, call: ApiCall, owner: Owner) -> None:
        passed_role = role_in(call.body)
        if pipeline := self.session(owner.pipeline_role, call.region, owner):
            arn = None
            if resource is not MODEL_PACKAGE:  # Its ARN holds a version that is not yet known.
                arn = arn_of(call.region, f"{resource.arn_type}/{call[resource.name_key]}")
            if denied := pipeline.check_create(resource.create, arn, passed_role):
                raise Refusal("AccessDeniedException", denied.message)
        if passed_role and (distrust := self._current_policies().judge_trust(passed_role)):
            raise Refusal("ValidationException", distrust.message)


def _refuse_invalid(resource: Resource, call: ApiCall, owner: Owner) -> None:
    """Lint's rules on one request, now that its parameters have their values."""
    if owner.run and (owner.run.used_stand_ins or not owner.run.step.arguments):
        return  # Neither a made-up value nor a fragment is the user's mistake.
    request = dict(call.body)
    if owner.run:
        request["Tags"] = request["Tags"][:-2]  # SageMaker's own two do not count.
    errors = [
        f"{problem.code.id}: {problem.message}"
        for problem in step_type_creating(resource).request_problems(request)
        if problem.is_error and not _is_stand_in(value_at(request, *problem.path))
    ]
    if errors:
        raise Refusal("ValidationException", " ".join(errors[:10]))


def _is_stand_in(value: object) -> bool:
    return isinstance(value, str) and stand_ins.WORD in value
