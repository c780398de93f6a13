"""A Django application whose one page reads from its database."""

import os
import sys

from django.conf import settings
from django.core.management import execute_from_command_line
from django.db import connection
from django.http import HttpResponse
from django.urls import path

name = os.environ["DATABASE_URL"].rsplit("/", 1)[1]
settings.configure(
    ALLOWED_HOSTS=["*"],
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": name}},
    ROOT_URLCONF=__name__,
    SECRET_KEY="benchmark",
)


def branches(_request):
    with connection.cursor() as cursor:
        cursor.execute("select count(*) from pgbench_branches")
        return HttpResponse(cursor.fetchone())


urlpatterns = [path("", branches)]
execute_from_command_line(sys.argv)
