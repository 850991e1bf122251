"""The kinds of background job, by the word that opens a job's name in the queue."""

from gateway.billing.alerts import send_alert
from gateway.history.indexing import index
from gateway.turn.embed import embed_messages
from gateway.turn.remember import forget, remember, when_idle
from gateway.turn.summarise import summarise
from gateway.worker.background import Job

JOBS: dict[str, Job] = {
    "summary": summarise,
    "index": index,
    "embed": embed_messages,
    "idle": when_idle,
    "memory": remember,
    "forget": forget,
    "alert": send_alert,
}
