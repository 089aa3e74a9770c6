"""Where corpora come from, and readers for users' own files."""

from tutorial_lib.data.corpora import longer_side
from tutorial_lib.data.downloads import available
from tutorial_lib.data.labelled import blanks
from tutorial_lib.data.readers import LabelledText
from tutorial_lib.data.splits import shuffled
