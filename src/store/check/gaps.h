/* Verify's check of the gap log. */
#pragma once

#include "store/check/checker.h"

/* A repair calls it before loading, which rewrites a damaged log. */
int lgn_check_gap_log(struct lgn_checker *checker);
