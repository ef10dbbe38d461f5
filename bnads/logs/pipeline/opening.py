"""Opening all the files of a log, and finding what each holds."""

from bnads.core.catalog import Catalog
from bnads.core.labels import fold
from bnads.logs.catalogs import read_catalog
from bnads.logs.layout import Layout
from bnads.logs.options import LogOptions
from bnads.logs.outcomes.columns import outcome_file
from bnads.logs.outcomes.keys import match_keys
from bnads.logs.outcomes.statuses import PaidStages
from bnads.logs.parsing.files import LogFiles, Settings
from bnads.logs.parsing.streams import is_stream, split_streams
from bnads.logs.parsing.workers import Workers
from bnads.logs.tables.listing import list_sources
from bnads.logs.tables.sources import Sources


def open_files(
    sources: Sources,
    options: LogOptions,
    settings: Settings,
    earlier: Layout | None,
    workers: Workers,
) -> LogFiles:
    """Open every file, and refuse any that lacks a column which is needed."""
    tables = list(workers.map(settings.open_log, list_sources(sources)))
    reports = workers.map(settings.open_outcomes, list_sources(options.outcomes))
    streams = [] if "ad" in settings.chosen else list(filter(is_stream, tables))
    rankings, events = split_streams(streams, settings.stages[0])
    files = LogFiles(
        [settings.log_file(table) for table in (*tables, *rankings) if table not in streams],
        [outcome_file(settings, table) for table in (*events, *reports)],
    )
    files.check(options, earlier)
    return match_keys(files, settings)


def paid_stages(options: LogOptions, settings: Settings, files: LogFiles) -> PaidStages:
    """By the catalog. An ad that it lacks pays on the last stage that any ad pays on."""
    stages, ads = settings.stages, options.ads
    if ads is not None and not isinstance(ads, Catalog):
        ads = read_catalog(ads, stages, columns=files.roles, decimal=options.decimal)
    by_ad = {fold(ad.name): ad.pays_on for ad in ads or () if ad.pays_on in stages}
    return PaidStages(by_ad, max(by_ad.values(), key=stages.index, default=stages[-1]))
