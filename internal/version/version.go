// Package version names the release that the suite and the references belong to.
package version

// Release is the version of the suite and of the references.
const Release = "0.2.1"
