"""Running trials: from the journal where they are known, else on the workers, for as long as there is time."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

from hinctl.progress import log
from hinctl.search.clock import Clock
from hinctl.search.journal import Journal
from hinctl.search.trial import Outcome, Trial
from hinctl.search.workers import Workers

# A worker can be lost through no fault of its trial.
ATTEMPTS = 3


class TrialRunner:
    def __init__(self, workers: Workers, journal: Journal, clock: Clock) -> None:
        self.workers = workers
        self.journal = journal
        self.clock = clock
        # The reason for each trial that failed, by its key. They are not in the journal, so a rerun tries them again.
        self.failures: dict[str, str] = {}

    def outcome(self, trial: Trial) -> Outcome | None:
        if trial.key in self.failures:
            return Outcome(losses={}, failure=self.failures[trial.key])
        return self.journal.get(trial.key)

    def run(self, trials: Sequence[Trial], stage: str, done: Callable[[], None]) -> None:
        """Trials start in order. `done` is called as each one's outcome becomes known."""
        waiting = deque(trials)
        running = dict[Future[Outcome], Trial]()
        attempts = Counter[str]()
        while waiting or running:
            if waiting and self.outcome(waiting[0]):
                waiting.popleft()
                done()
            elif waiting and not self.clock.allows(stage):
                waiting.popleft()
            elif waiting and len(running) < self.workers.count:
                running[self.workers.submit(waiting[0])] = waiting[0]
                attempts[waiting.popleft().key] += 1
            elif not (finished := wait(running, self.clock.seconds_left(), FIRST_COMPLETED).done):
                self.clock.cut_short = True
                running.clear()
            else:
                for future in finished:
                    trial = running.pop(future)
                    if not future.exception():
                        self._note(trial, future.result())
                    elif attempts[trial.key] == ATTEMPTS:
                        failure = f"its worker was lost {ATTEMPTS} times, perhaps for lack of memory"
                        self._note(trial, Outcome(losses={}, failure=failure))
                    waiting.appendleft(trial)

    def _note(self, trial: Trial, outcome: Outcome) -> None:
        if failure := outcome["failure"]:
            if failure not in self.failures.values():
                log.warning("A training failed, and the search goes on without it: %s", failure)
            self.failures[trial.key] = failure
        else:
            self.journal.put(trial.key, outcome)
