"""W&B as a sink: offline run folders, which are uploaded only if the user has a key and said where to."""

from trainlog_export.errors import UsageError
from trainlog_export.sink import Sink, Target

from .account import Account
from .offline import OfflineSink


def open_sink(target: Target) -> Sink:
    if "/" in (project := target.project or ""):
        # In W&B this spells ENTITY/PROJECT. Taken for a name, it would send a team's runs to the user's own account.
        entity, _, name = project.partition("/")
        raise UsageError(
            f"a project's name in W&B has no `/`. For a project of {entity}, write --entity {entity} --project {name}; "
            f"otherwise choose another name, such as {project.replace('/', '_')}"
        )
    may_upload = bool(target.project or target.entity) and not target.offline
    account = Account.configured(to_connect=may_upload)
    if may_upload and account.has_login and not account.offline:
        from .online import OnlineSink

        return OnlineSink(target, account)
    return OfflineSink(target, account)
