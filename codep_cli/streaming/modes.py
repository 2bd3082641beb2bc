"""`--mode hybrid`: for each epoch, the way that has lately been quicker for as many changes."""

MODES = ("hybrid", "incremental", "recompute")
_MEMORY = 0.97  # the weight that a timing keeps with each newer one
_SURPRISE = 2.5  # a timing this many times off its forecast is a fluke, or shows up an earlier one
_EXPLORING = 0.02  # the share of the time that may go to checking on the slower way
_ALIKE = 0.01  # a spread of shares under which a slope is mostly noise


class CostLine:
    """Seconds as a straight line in the share of the series that changed."""

    def __init__(self) -> None:
        self.likely_slope = 0.0  # stands in while the shares seen are too alike to show one
        self._weight = self._share = self._seconds = self._spread = self._covariance = 0.0

    def observe(self, share: float, seconds: float) -> None:
        """A busy machine only ever adds time, so a quick timing is trusted more than a slow one."""
        forecast, memory = self.predict(share), _MEMORY
        if forecast > _SURPRISE * seconds:
            memory = _MEMORY / 4
        elif forecast > 0:
            seconds = min(seconds, _SURPRISE * forecast)
        self._weight = memory * self._weight + 1
        step = share - self._share
        self._share += step / self._weight
        self._seconds += (seconds - self._seconds) / self._weight
        self._spread = memory * self._spread + step * (share - self._share)
        self._covariance = memory * self._covariance + step * (seconds - self._seconds)

    def predict(self, share: float) -> float:
        slope = (self._covariance + _ALIKE * self.likely_slope) / (self._spread + _ALIKE)
        return self._seconds + max(slope, 0.0) * (share - self._share) if self._weight else 0.0


class Chooser:
    def __init__(self) -> None:
        self.incremental, self.recompute = CostLine(), CostLine()
        self.switch = CostLine()  # making a fresh measure ready for replacements
        self._credit = 0.0

    def prefers_incremental(self, share: float, *, ready: bool) -> bool:
        whole = self.recompute.predict(1.0)
        # Products row by row cost twice what the symmetric matrix does.
        self.incremental.likely_slope = 2 * whole
        part = self.incremental.predict(share) + (0.0 if ready else self.switch.predict(1.0))
        if part <= whole:
            return True
        # One slow timing must not shut a way out for good.
        self._credit += _EXPLORING * whole
        if self._credit < part:
            return False
        self._credit = 0.0
        return True
