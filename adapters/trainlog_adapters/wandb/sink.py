"""W&B as a sink: offline run folders, which are uploaded only if the user has a key and said where to."""

import logging

from trainlog_export.sink import Sink, Target

from .account import Account
from .offline import OfflineSink


def open_sink(target: Target) -> Sink:
    if "/" in (project := target.project or ""):
        entity, _, name = project.partition("/")
        logging.getLogger(__name__).warning(
            "warning: a project's name in W&B has no `/`. For a project of a team, write --entity %s --project %s",
            entity,
            name,
        )
    may_upload = bool(target.project or target.entity) and not target.offline
    account = Account.configured(to_connect=may_upload)
    if may_upload and account.has_login and not account.offline:
        from .online import OnlineSink

        return OnlineSink(target, account)
    return OfflineSink(target, account)
