"""The error that we raise when the cause is something a user can put right."""

FREE_THE_CARD = (
    "Stop whatever else uses the card, such as the kernels of other lessons, and run this again. "
    "Or set COURSE_DEVICE to cpu."
)


class CourseError(Exception):
    """Bad input or a missing download. The command line prints the message and exits with 2."""


class Unavailable(CourseError):
    """A corpus, a published model or a widget that this machine neither has nor can fetch."""


class ViewError(CourseError, ValueError):
    """Something that a view cannot show, whether it was typed or passed as an argument."""
