#pragma once

/* In the message of a read that met damage. The archive protocol has no code for that, so these
 * words are how a remote client knows it. */
#define LGN_DAMAGE_WORDS " is damaged at position "
