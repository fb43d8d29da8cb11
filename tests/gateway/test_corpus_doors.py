"""The official SDKs read real recordings of every protocol through every front door."""

import json
from collections import Counter
from contextlib import ExitStack

import pytest

import deltaic
from deltaic.testing import Answer, Simulator
from tests.gateway.helpers import DOORS, in_thread
from tests.support import SHARED, needs_corpus

pytestmark = [needs_corpus, pytest.mark.filterwarnings("ignore::deltaic.DeltaicWarning")]
