"""Why a download failed, in words that say what to do."""

from http import HTTPStatus

from tacl_peft.errors import first_line

_ADVICE = {
    HTTPStatus.UNAUTHORIZED: "It is private, gated or misspelt. If you have access, set HF_TOKEN.",
    HTTPStatus.FORBIDDEN: "Ask for access on its page, and set HF_TOKEN.",
    HTTPStatus.NOT_FOUND: "There is no such repository, file or revision.",
    HTTPStatus.TOO_MANY_REQUESTS: "Wait a few minutes. On the Hub, HF_TOKEN raises the limit.",
}


def status_of(error: BaseException | None) -> int | None:
    """Find the server's answer. The libraries wrap it in errors that say only "cannot find"."""
    while error is not None:
        if status := getattr(getattr(error, "response", None), "status_code", None):
            return int(status)
        error = error.__cause__ or error.__context__
    return None


def cause_of(error: BaseException) -> str:
    if (status := status_of(error)) is None or status < HTTPStatus.BAD_REQUEST:
        return first_line(error)
    advice = next((text for own, text in _ADVICE.items() if own == status), "Try again later.")
    return f"The server answered {status}. {advice}"
