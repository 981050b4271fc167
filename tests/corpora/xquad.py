from corpora.squad import questions_of, squad_of

LANGUAGES = ("en", "ar", "de", "el", "es", "hi", "ru", "th", "tr", "vi", "zh")


def files():
    return {language: squad_of(language) for language in LANGUAGES}


def expected(task, config):
    return {"test": questions_of(config)}
