/* The archive's three agents, in the order of their roles in base/assert.h. */
#pragma once

enum lgn_archive_agent {
    LGN_ARCHIVE_CONDUCTOR,
    LGN_ARCHIVE_RECORDER,
    LGN_ARCHIVE_REPLAYER,
    LGN_ARCHIVE_AGENTS,
};
