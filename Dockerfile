FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/ ./cmd/conformance ./cmd/wake
RUN sh tools/notices.sh /NOTICES.txt

# Not an empty image: both programs run commands with /bin/sh, and HTTPS needs the root certificates.
FROM alpine:3
RUN adduser -D -u 10001 -h /data wake
COPY --from=build /out/ /usr/local/bin/
COPY LICENSE /usr/share/doc/wakespec/copyright
COPY --from=build /NOTICES.txt /usr/share/doc/wakespec/
USER 10001
# The hub's database and its saved token go under the home folder.
ENV HOME=/data
WORKDIR /data
VOLUME /data
EXPOSE 7777
CMD ["wake", "hub", "--listen", ":7777"]
