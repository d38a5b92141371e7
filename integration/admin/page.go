package admin

import (
	"cmp"
	"embed"
	"net/http"
	"path"
	"strings"

	"github.com/resilient/resilient/integration/admin/adminapi"
)

//go:embed page
var page embed.FS

// The system's table of types is not used: on some it makes scripts plain text.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// pagePolicy allows only the page's own files, no markup made from text, and no
// framing, by which another site could trick somebody into a click.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

func servePage(w http.ResponseWriter, r *http.Request) error {
	// http.StripPrefix can take the final slash, which only the original then shows.
	asked, _, _ := strings.Cut(cmp.Or(r.RequestURI, r.URL.EscapedPath()), "?")
	_, file := path.Split(asked)
	name := cmp.Or(file, "index.html")
	content, err := page.ReadFile("page/" + name)
	isPrefix := err != nil && !strings.Contains(r.URL.Path, "api/v1/") &&
		strings.Contains(r.Header.Get("Accept"), "text/html")
	if err != nil && !isPrefix {
		return adminapi.Refuse(http.StatusNotFound, "unknown path %.256q: the dashboard's ends in a slash, and the API is below it at api/v1/", asked)
	}
	if err := allowOnly(http.MethodGet, w, r); err != nil {
		return err
	}
	if isPrefix {
		// The page's links are relative, so its address must end in a slash. This
		// one is relative too, to hold behind a proxy that adds a prefix.
		w.Header().Set("Location", "./"+file+"/")
		w.WriteHeader(http.StatusFound)
		return nil
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	w.Header().Set("Content-Security-Policy", pagePolicy)
	w.Header().Set("Referrer-Policy", "same-origin")
	_, _ = w.Write(content) // fails only if the client has gone
	return nil
}
