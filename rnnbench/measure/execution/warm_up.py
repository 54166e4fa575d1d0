"""Builds a case in each worker, and takes the steps that come before its timing."""

from rnnbench.measure.context import Context, Measurements
from rnnbench.measure.execution import schedule
from rnnbench.measure.execution.session import CaseSession
from rnnbench.results.model import CaseResult, Contender, Settings


class WarmUp:
    def __init__(
        self,
        context: Context,
        session: CaseSession,
        result: CaseResult,
        settings: Settings,
        measurements: Measurements,
    ) -> None:
        """In a case's first pass, what it learns goes into `measurements`."""
        self._context, self._session, self._settings = context, session, settings
        self._result, self._case, self._first = result, result.case, not result.begun
        self._measurements = measurements
        self._is_hurried = result.sampling_s < context.workload.sampling_s
        self.step_s: dict[Contender, float] = {}
        """The best knowledge of each contender's step."""

    def run(self) -> bool:
        """Tells whether each contender's second step is left to be timed."""
        clock, settings, case = self._context.clock, self._settings, self._case
        began = clock()
        for contender in self._session.members:
            self.step_s[contender] = self._context.costs.of(case, contender).step
        self._prime()
        self._session.build_case(case)
        seconds = dict.fromkeys(
            self._session.members, (clock() - began) / max(len(self._session.members), 1)
        )
        firsts: dict[Contender, float] = {}
        for contender in self._session.members if settings.warmup != 0 else ():
            began, pauses = clock(), clock.pauses
            if first := self._session.call(contender, "first_step"):
                firsts[contender] = first / 1e9
                if self._first and clock.pauses == pauses:
                    self._measurements[contender].first_step_ms = first / 1e6
            seconds[contender] += clock() - began
        # In the first pass, a step's length is known only from the first, which may be twice that.
        steps_s = [x / 2 if self._first else min(x, self.step_s[k]) for k, x in firsts.items()]
        is_free = settings.warmup is None and not settings.runs and self._result.paired
        is_thorough = not (self._is_hurried or self._first)
        times_second = is_free and schedule.times_second_step(steps_s, case.trains, is_thorough)
        for contender, first_s in firsts.items():
            began = clock()
            later = [] if times_second else self._later_steps(contender, first_s)
            self.step_s[contender] = [first_s, *later][-1]
            seconds[contender] += first_s if times_second else clock() - began
        for contender in seconds if self._first else ():
            self._measurements[contender].setup_s = seconds[contender]
        return times_second

    def _prime(self) -> None:
        """Takes some steps at a tiny shape, in workers that are new.

        glibc keeps a thread's first seven small free blocks of each size apart, where they stop
        large blocks from merging. Until then, every step grows the heap and has page faults.
        """
        case, new = (
            self._case,
            [each for each in self._session.members if each not in self._session.reused],
        )
        step_s = max(map(self.step_s.__getitem__, new), default=0)
        if self._settings.warmup is None and schedule.needs_priming(step_s, case.trains):
            for network, members in case.networks(new):
                small = self._context.workload.checks(network).small
                if small and small != network.spec:
                    self._session.build(small, only=members)
                    for contender in members:
                        self._session.call(contender, "time", steps=schedule.PRIMING_STEPS)

    def _later_steps(self, who: Contender, first_s: float) -> list[float]:
        """The seconds that each warm-up step after the first took."""

        def take(steps: int) -> list[float]:
            return [each / 1e9 for each in self._session.call(who, "time", steps=steps) or []]

        if self._settings.warmup is not None:
            return take(self._settings.warmup - 1)
        step_s, durations = min(self.step_s[who], first_s), []
        if schedule.needs_second_warm_up(step_s, self._case.trains, self._is_hurried):
            durations += take(1)
        if steps := schedule.rehearsal_steps([first_s, *durations][-1]):
            durations += take(steps)
        return durations
