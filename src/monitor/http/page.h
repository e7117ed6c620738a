/* The status page: page.html, built in. */
#pragma once

extern const char lgn_page_html[];
