#pragma once

/* In the message of a read that met damage. The archive protocol has no code for that, so these
 * words are how a remote client knows it. */
#define LGN_DAMAGE_WORDS " is damaged at position "

/* Likewise, of a read that was to begin where there is no frame. With no index, damage at that
 * very place looks the same. */
#define LGN_OFF_FRAME_WORDS " begins at position "
