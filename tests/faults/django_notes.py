"""A whole Django project, for gunicorn. Run as a script, it makes its table."""

import os
import time
from pathlib import Path

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection, models
from django.http import HttpRequest, JsonResponse
from django.urls import path

settings.configure(
    ALLOWED_HOSTS=["*"], ROOT_URLCONF=__name__, SECRET_KEY="for tests", USE_I18N=False,
    MIDDLEWARE=["django.middleware.common.CommonMiddleware"],
    LOGGING={"version": 1, "handlers": {"stderr": {"class": "logging.StreamHandler"}},
             "root": {"handlers": ["stderr"]}},
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": os.environ["NOTES_DB"],
                           "OPTIONS": {"timeout": 20}}})
application = get_wsgi_application()


class Note(models.Model):
    id = models.AutoField(primary_key=True)
    title = models.TextField()  # Not unique, so that a request which runs twice shows.

    class Meta:
        app_label = "notes"


def notes(request: HttpRequest) -> JsonResponse:
    if stall := request.GET.get("stall"):  # It makes this file, and goes on once the test has removed it.
        Path(stall).touch()
        while Path(stall).exists():
            time.sleep(0.005)
    if request.method == "POST":
        return JsonResponse({"id": Note.objects.create(title=request.POST["title"]).id}, status=201)
    return JsonResponse(list(Note.objects.order_by("-id").values("title")[:10]), safe=False,
                        headers={"X-Node": os.environ["REDOUBT_NODE"]})


urlpatterns = [path("notes", notes)]

if __name__ == "__main__":
    with connection.schema_editor() as editor:
        editor.create_model(Note)
