/* A host program's locale may write decimal commas, which JSON does not allow. */
#ifndef SONO_BASE_OS_LOCALE_H
#define SONO_BASE_OS_LOCALE_H

/* Makes the calling thread use the C locale. Pass the result to sono_locale_restore. */
void *sono_locale_use_plain(void);
void sono_locale_restore(void *before);

#endif
