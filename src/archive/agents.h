/* The archive's three agents. */
#pragma once

enum lgn_archive_agent {
    LGN_ARCHIVE_CONDUCTOR,
    LGN_ARCHIVE_RECORDER,
    LGN_ARCHIVE_REPLAYER,
    LGN_ARCHIVE_AGENTS,
};
