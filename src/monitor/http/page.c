#include "monitor/http/page.h"

__asm__(".pushsection .rodata\n"
        ".global lgn_page_html\n"
        ".hidden lgn_page_html\n"
        "lgn_page_html:\n"
        ".incbin \"monitor/http/page.html\"\n"
        ".byte 0\n"
        ".popsection\n");
