from deltaic.testing import ConformanceSuite


class TestNgram(ConformanceSuite):
    provider = "ngram"
