import pytest

from tests.notify.support import Chat
from tests.support.servers import http_server


@pytest.fixture
def chat(store):
    chat = Chat(store)
    with http_server(chat.answer) as chat.url:
        yield chat
