"""The error that we raise when the cause is something a user can put right."""


class CourseError(Exception):
    """Bad input or a missing download. The command line prints the message and exits with 2."""


class Unavailable(CourseError):
    """A corpus, a published model or a widget that this machine neither has nor can fetch."""


class ViewError(CourseError, ValueError):
    """Something that a view cannot show, whether it was typed or passed as an argument."""
