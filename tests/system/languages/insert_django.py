import sqlite3
import sys

import django
from django.conf import settings
from django.db import models

if sys.argv[2:]:
    loader = sqlite3.connect(":memory:")
    loader.enable_load_extension(True)
    loader.load_extension(sys.argv[2])
    loader.close()
settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": sys.argv[1]}})
django.setup()


class Row(models.Model):
    x = models.IntegerField()

    class Meta:
        app_label, db_table = "test", "t"


Row.objects.create(x=1)
