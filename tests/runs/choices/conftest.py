import pytest

from tests.support.choice_tools import ChoiceTools


@pytest.fixture
def tools():
    return ChoiceTools()
